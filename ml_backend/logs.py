import logging


def configure_logging() -> None:
    """Our own messages, and only warnings from libraries, whose other messages may hold addresses with secrets."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("ml_backend").setLevel(logging.INFO)
