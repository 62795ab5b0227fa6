"""Times every op family and feature beside a peer, at two sizes; see docs/development.md."""
