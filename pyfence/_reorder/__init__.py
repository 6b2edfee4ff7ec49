"""`pyfence reorder`: runs a program so that it sees shared memory as a weak CPU might.

`run` starts the program, and `attach` is what each of its processes does first. The memory model,
and the trapping of accesses, are in pyfence/_c/reorder.
"""

VARIABLE = "PYFENCE_REORDER"  # the path of the file that the processes of a run share
