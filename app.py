"""What `cdk deploy` runs. It reads dynatide.toml; see docs/deployment.md."""

import sys

from dynatide_cdk.app import main

if __name__ == "__main__":
    sys.exit(main())
