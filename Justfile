# List the tasks
default:
    @just --list --unsorted

# Run a server on this machine, with nothing to set up
dev:
    cargo run --release -- dev

# Run two gateways, two im-business, PostgreSQL, Redis and NATS on this machine
cluster:
    scripts/cluster

# Run the tests, or one of the suites listed at the top of tests/run
test *arguments:
    tests/run {{ arguments }}

# Check the Rust code and the scripts
lint:
    scripts/lint

# Format the Rust code
format:
    cargo fmt --all

# Rebuild the TypeScript types and the web pages, which are committed
web:
    npm ci && npm run build

# Measure Longline beside its peers
bench *arguments:
    tests/run compare {{ arguments }}

# Time each feature through each interface
survey *arguments:
    tests/run survey {{ arguments }}

# Check the six promises under faults
faults *arguments:
    tests/run faults {{ arguments }}

# Everything that CI runs
ci:
    .ci/run
