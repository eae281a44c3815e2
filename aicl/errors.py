"""Errors whose message is meant for the user."""


class AiclError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


class UnreadableImage(AiclError):
    """One image could not be fetched or decoded. Work on the others goes on."""


class ImageUnavailable(UnreadableImage):
    """The cause may pass: the image's server failed, or memory ran short."""
