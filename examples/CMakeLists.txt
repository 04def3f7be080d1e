# The examples, each one program.
