"""One cell of a log (a task, a team and a condition): its replies as arrays, and the ways that they give."""
