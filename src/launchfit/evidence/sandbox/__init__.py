"""Runs a command so that it sees its own writes, while the real files stay as they are.

It needs no privilege and no namespace. A seccomp filter (`syscalls.py`) stops each system call that names a
file, in any process of the command. `supervisor.py` holds them with ptrace (`tracee.py`), and `redirect.py`
points each call at the copy-on-write tree of `shadow.py`. `command.py` starts all that, and `downloads.py`
keeps what is worth keeping. A call that is not understood fails, and the command dies with its supervisor.
"""
