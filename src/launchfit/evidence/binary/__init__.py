"""Reads shipped binaries: which code each GPU would load, and the figures of its kernels.

`scan` opens folders and archives (`folder`, `zip`, `tar`, `ar`) and finds the containers of device code
(`host`, `fatbin`, `bundle`). It reads only headers, into the records of `library`. `plan` picks the code
object that each GPU loads, and `load` unpacks and parses it (`cubin`, `ptx`, `amdgpu`, `spirv`). `risks` and
`launches` then derive facts from the kernels.

Every reader gets its bytes through a `window.Window`, within the bounds that `limits` sets.
"""
