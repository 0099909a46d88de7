"""Who speaks when and what they see, and the prompts that follow.

To change a protocol, go to `built_in.py`, and for its wording to `templates/`. `base.py` has the interface.
"""
