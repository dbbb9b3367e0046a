"""A throwaway certificate authority."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

import trustme


class Authority:
    """Give `ca_file` to whoever should trust it, as in `probe={"caFile": authority.ca_file}`."""

    def __init__(self, directory: Path):
        self._ca = trustme.CA()
        directory.mkdir(parents=True, exist_ok=True)
        self.ca_file = directory / "ca.pem"
        self._ca.cert_pem.write_to_path(self.ca_file)

    def issue(
        self, *hosts: str, age: timedelta = timedelta(days=1), left: timedelta = timedelta(days=89)
    ) -> trustme.LeafCert:
        """A certificate that began `age` ago and ends in `left`; a negative `left` makes an expired one."""
        now = datetime.now(UTC)
        names = hosts or ("*.example.com", "127.0.0.1")
        return self._ca.issue_cert(*names, not_before=now - age, not_after=now + left)


def server_context(certificate: trustme.LeafCert) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    return context
