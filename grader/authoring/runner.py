"""Executing a notebook without a browser."""

from typing import Any

from nbclient import NotebookClient


class Runner(NotebookClient):
    def on_comm_open_jupyter_widget(self, msg: dict[str, Any]) -> Any:
        # nbclient echoes a slider's output to the kernel over the socket on which it awaits the cell's reply. Now and
        # then that swallows the reply's wake-up, and the run hangs. No lesson reads the echo.
        if widget := super().on_comm_open_jupyter_widget(msg):
            widget.send = lambda *_arguments, **_options: None
        return widget
