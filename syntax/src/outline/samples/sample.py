from shop import needle

LIMIT = 10


# A card.
@dataclass(
    frozen=True,
)
class Card(Payable):
    """Not a needle."""

    number: str = "needle"

    @property
    def charge(
        self,
        amount: int,
    ) -> bool:
        # needle
        local = f"paid {needle()}"

        def check():
            return local

        return check()


async def needle():
    pass
