"""Executing a notebook without a browser."""

from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager
from nbclient import NotebookClient
from traitlets import default


class Runner(NotebookClient):
    @default("shutdown_kernel")
    def _without_waiting(self) -> str:
        return "immediate"

    def create_kernel_manager(self) -> KernelManager:
        # This very Python, even if the user has registered another one as the kernel "python3".
        manager = super().create_kernel_manager()
        manager.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
        return manager

    def on_comm_open_jupyter_widget(self, msg: dict[str, Any]) -> Any:
        # nbclient echoes a slider's output to the kernel over the socket on which it awaits the cell's reply. Now and
        # then that swallows the reply's wake-up, and the run hangs. No lesson reads the echo.
        if widget := super().on_comm_open_jupyter_widget(msg):
            widget.send = lambda *_arguments, **_options: None
        return widget
