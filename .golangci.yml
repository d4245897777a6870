version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - forbidigo
    - makezero
    - misspell
    - nilnesserr
    - reassign
    - unconvert
    - wastedassign
  settings:
    forbidigo:
      forbid:
        - pattern: ^any$
          msg: use a real type; where an outside API forces it, say so in a nolint comment
  exclusions:
    presets:
      - std-error-handling
    rules:
      # "any" as the constraint of a type parameter erases no type.
      - linters: [forbidigo]
        source: '^(func|type) .*\[[^\]]*\w any[,\]]'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
