# GSM8K's items 71 to 220. A trial on the first 70 suggested the questions, so they cannot test them.
include: _model.yaml
tasks:
  - name: gsm8k
    limit: 150
    leave_out:
      [
        gsm8k-0000, gsm8k-0001, gsm8k-0002, gsm8k-0003, gsm8k-0004, gsm8k-0005, gsm8k-0006,
        gsm8k-0007, gsm8k-0008, gsm8k-0009, gsm8k-0010, gsm8k-0011, gsm8k-0012, gsm8k-0013,
        gsm8k-0014, gsm8k-0015, gsm8k-0016, gsm8k-0017, gsm8k-0018, gsm8k-0019, gsm8k-0020,
        gsm8k-0021, gsm8k-0022, gsm8k-0023, gsm8k-0024, gsm8k-0025, gsm8k-0026, gsm8k-0027,
        gsm8k-0028, gsm8k-0029, gsm8k-0030, gsm8k-0031, gsm8k-0032, gsm8k-0033, gsm8k-0034,
        gsm8k-0035, gsm8k-0036, gsm8k-0037, gsm8k-0038, gsm8k-0039, gsm8k-0040, gsm8k-0041,
        gsm8k-0042, gsm8k-0043, gsm8k-0044, gsm8k-0045, gsm8k-0046, gsm8k-0047, gsm8k-0048,
        gsm8k-0049, gsm8k-0050, gsm8k-0051, gsm8k-0052, gsm8k-0053, gsm8k-0054, gsm8k-0055,
        gsm8k-0056, gsm8k-0057, gsm8k-0058, gsm8k-0059, gsm8k-0060, gsm8k-0061, gsm8k-0062,
        gsm8k-0063, gsm8k-0064, gsm8k-0065, gsm8k-0066, gsm8k-0067, gsm8k-0068, gsm8k-0069
      ]
team_sizes: [2, 5]
