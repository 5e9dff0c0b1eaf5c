"""What the code does with values: how deep the stack is, and where pointers come from and go.

Each analysis here may give up. It then says so in its result, and never leaves anything out.
"""
