from checks.built import dist, sdist, site, wheel  # noqa: F401
