from hypothesis import given
from hypothesis import strategies as st

from facetrack.api.budget import FREE_BYTES, Budget

MEGABYTE, READ_BYTES = 1_000_000, 250_000


@given(st.lists(st.integers(1, 64), min_size=1, max_size=60), st.randoms(use_true_random=False))
def test_every_upload_finishes_within_the_bound(reads, rng):
    budget = Budget(limit := 20 * MEGABYTE)
    left = {budget.share(): count for count in reads}
    running = list(left)
    while left:
        share = running.pop(rng.randrange(len(running)))
        if not left[share]:
            del left[share]
            share.close()
        elif share.may_read(lambda share=share: running.append(share)):
            share.grow(READ_BYTES)
            left[share] -= 1
            running.append(share)
        spare = max(reads) * READ_BYTES + len(reads) * (FREE_BYTES + READ_BYTES)
        assert sum(each.size for each in left) <= limit + spare


def test_a_modest_frame_passes_while_large_ones_wait():
    budget, woken = Budget(64 * MEGABYTE), []
    hogs = [budget.share() for _ in range(4)]
    for hog in hogs:
        hog.grow(12 * MEGABYTE)
    assert [hog.may_read(lambda hog=hog: woken.append(hog)) for hog in hogs] == [True] + [False] * 3
    (modest := budget.share()).grow(3 * MEGABYTE)
    assert modest.may_read(list) and not woken
    hogs[0].finish(MEGABYTE)
    assert woken == [hogs[1]]
