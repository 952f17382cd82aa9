"""Every operation of the library and the sidecar beside a peer or a baseline."""

from suite import overview
from suite.runs import Suite
from suite.sections import SECTIONS

if __name__ == "__main__":
    Suite("all", SECTIONS, overview.write).main(__doc__)
