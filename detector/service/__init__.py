"""`detector run`: the loop, recovery, snapshots and list reloading."""
