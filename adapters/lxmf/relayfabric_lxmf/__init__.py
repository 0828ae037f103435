"""Switchyard's adapter for LXMF on Reticulum. See docs/lxmf.md.

Reticulum starts once in a process, on its main thread, and ends that process when it dislikes an interface. So it runs
in a `worker`, which `link` starts while it holds the adapter's lane. The two speak the node's own frames.

    node ◀──▶ link ◀──▶ worker: inbound, outbound and the journal ◀──▶ Reticulum
"""

__version__ = "0.1.0"
