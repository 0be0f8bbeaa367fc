name: "needle"
# Jobs, not a needle.
jobs:
  needle:
    script: |
      make
      make test

  # Ships.
  deploy:
    - image: alpine

# The end.
last: 1
