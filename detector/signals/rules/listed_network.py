"""An address on a list of networks that the user does not pay for."""

import numpy as np

from detector.signals.declaration import Basis, Evidence, rule
from detector.signals.rules.networks import NamedLists
from detector.state.batch import COLUMNS, NETWORKS
from detector.state.columns import Columns


@rule(
    COLUMNS,
    NETWORKS,
    basis=Basis.LIST,
    entity="address",
    needs=("ip",),
    summary="The address is on a list under `networks.givt`",
    text='This address is on the list of networks called "{detail}"',
)
def listed_network(columns: Columns, lists: NamedLists | None) -> Evidence | None:
    if not lists:
        return None
    numbers = lists.numbers_of(columns.ip_groups)
    return Evidence(numbers < len(lists.names), detail=np.array([*lists.names, None], object)[numbers])
