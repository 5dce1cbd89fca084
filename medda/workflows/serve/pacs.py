"""Storing results in an archive. medda only calls out: it listens on no port."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom import dcmread, uid

from medda.errors import InputError

DESTINATION = re.compile(r"(?P<title>.+)@\[?(?P<host>[^@\s\[\]]+)\]?:(?P<port>\d{1,5})")
CONNECTION_SECONDS, ANSWER_SECONDS = 5, 20


class Pacs:
    def __init__(self, destination: str, own_title: str) -> None:
        try:
            from pynetdicom import AE
            from pynetdicom.utils import set_ae
        except ImportError as error:
            raise InputError('--send needs pynetdicom: pip install "medda[serve]"') from error
        parts = DESTINATION.fullmatch(destination.strip())
        if not parts or not 0 < int(parts["port"]) < 2**16:
            raise InputError(
                f"--send {destination}: write AET@HOST:PORT, such as ORTHANC@localhost:4242."
            )
        try:
            self._title = set_ae(parts["title"], "the archive's title", False, False)
            self._entity = entity = AE(own_title)
        except ValueError as error:
            raise InputError(f"--send: {error}.") from error
        self.name, self._address = destination, (parts["host"], int(parts["port"]))
        entity.connection_timeout = entity.acse_timeout = CONNECTION_SECONDS
        entity.dimse_timeout = entity.network_timeout = ANSWER_SECONDS
        for kind in (uid.EnhancedSRStorage, uid.SecondaryCaptureImageStorage):
            entity.add_requested_context(
                kind, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
            )

    @contextmanager
    def storing(self) -> Iterator[Callable[[Path], str]]:
        """A function that stores a file, or says why it could not. Raises `ConnectionError`."""
        from pynetdicom.status import code_to_category

        try:
            association = self._entity.associate(*self._address, ae_title=self._title or "")
        except (OSError, UnicodeError) as error:  # The host's name does not resolve.
            raise ConnectionError(str(error)) from error

        def require_connection() -> None:
            if association.is_rejected:
                raise ConnectionError("it rejects the call; check both AE titles")
            if not association.is_established:
                raise ConnectionError("it does not answer, or takes neither kind of result")

        def store(file: Path) -> str:
            require_connection()
            try:
                status = association.send_c_store(dcmread(file)).get("Status")
            except Exception as error:  # The file is damaged, or its kind is not accepted.
                return str(error)
            if status is None:
                return "no answer came"
            is_stored = code_to_category(status) in ("Success", "Warning")
            return "" if is_stored else f"status 0x{status:04X}"

        require_connection()
        try:
            yield store
        finally:
            association.release()
