"""What an attacker has before anything is published."""

from dataclasses import dataclass

from leakgauge.core.data import Data, PublicColumns
from leakgauge.core.secret import Secret


@dataclass(frozen=True)
class Knowledge:
    """The public columns of the records under attack, and the secret's type and prior."""

    public: PublicColumns
    secret_type: Secret

    @classmethod
    def of(cls, data: Data) -> "Knowledge":
        """The default attacker, who has every record's public columns and nobody's secret."""
        return cls(data.public, data.secret_type)
