"""An exception for each status of covey.h. Its message is Covey's sentence."""


class Error(RuntimeError):
    """Any failure that Covey reports. `status` is its name in covey.h."""

    status: str


class ArgumentError(Error, ValueError):
    """The call was refused before anything was sent. The communicator has not failed."""

    status = "COVEY_ERR_ARGUMENT"


class MismatchError(Error):
    """Ranks made different calls, or hold different settings."""

    status = "COVEY_ERR_MISMATCH"


class TimedOutError(Error, TimeoutError):
    """A live rank did not take part in time."""

    status = "COVEY_ERR_TIMEOUT"


class PeerLostError(Error):
    """A rank died, left, froze or was cut off."""

    status = "COVEY_ERR_PEER_LOST"


class RevokedError(Error):
    """A rank revoked the communicator, or was interrupted in a call."""

    status = "COVEY_ERR_REVOKED"


class StaleError(Error):
    """The communicator is closed, or belongs to the parent of this forked process."""

    status = "COVEY_ERR_STALE"


class NoQuorumError(Error):
    """Too few ranks answer to go on without the silent, or this rank was left behind."""

    status = "COVEY_ERR_NO_QUORUM"


class UnsupportedError(Error):
    """This build or this machine cannot do what was asked."""

    status = "COVEY_ERR_UNSUPPORTED"


class NoMemoryError(Error, MemoryError):
    """A rank ran out of memory."""

    status = "COVEY_ERR_NO_MEMORY"


class SystemFailureError(Error):
    """The operating system or a GPU failed."""

    status = "COVEY_ERR_SYSTEM"


BY_STATUS = {kind.status: kind for kind in Error.__subclasses__()}

# Tracebacks and pickles name them as users do.
for _kind in Error, *BY_STATUS.values():
    _kind.__module__ = "covey"
