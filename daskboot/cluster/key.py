"""The TLS key that admits a cluster's own processes, and no others."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from daskboot.cluster.settings import Settings

if TYPE_CHECKING:
    from distributed import Security

_ROLES = ("scheduler", "worker", "client")


@dataclass(frozen=True)
class Key:
    """A self-signed certificate and its private key, as PEM text. Each process shows it, and trusts it alone."""

    certificate: str
    private: str = field(repr=False)

    @classmethod
    def new(cls) -> Self:
        from distributed import Security

        security = Security.temporary()
        return cls(security.tls_ca_file, security.tls_worker_key)

    def settings(self) -> Settings:
        """For a process that takes its key from Dask's configuration."""
        settings: Settings = {
            "distributed.comm.require-encryption": True,
            "distributed.comm.tls.ca-file": self.certificate,
        }
        for role in _ROLES:
            settings[f"distributed.comm.tls.{role}.cert"] = self.certificate
            settings[f"distributed.comm.tls.{role}.key"] = self.private
        return settings

    def security(self) -> "Security":
        """For a scheduler, a worker or a client that is made in this process."""
        from distributed import Security

        certificates = {f"tls_{role}_cert": self.certificate for role in _ROLES}
        keys = {f"tls_{role}_key": self.private for role in _ROLES}
        return Security(require_encryption=True, tls_ca_file=self.certificate, **certificates, **keys)
