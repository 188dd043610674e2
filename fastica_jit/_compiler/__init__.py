"""How Python becomes machine code, through Numba. Nothing here knows of ICA.

| Mark | For | From Python | From compiled code |
|---|---|---|---|
| `@routine` | an inner loop, as vector formulas | | is inlined |
| `@kernel` | loops over tiles | is compiled | is called |
| `@formula` | NumPy arithmetic on small arrays | is compiled | is called |
| `@control`, `@record` | branches, scalars and state | is interpreted | is compiled and called |

So arithmetic on arrays is the same machine code whoever runs the control, and gives the same bits.
"""
