# Builds each wheel on its own kind of machine, and tests it there. What is built and how it is
# tested stands in pyproject.toml, under tool.cibuildwheel.
name: wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # One job for each wheel, so that one that fails holds back no other.
  wheels:
    name: ${{ matrix.python }}-${{ matrix.tag }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: [cp311, cp315, cp314t, cp315t]
        tag:
          - manylinux_x86_64
          - manylinux_aarch64
          - musllinux_x86_64
          - musllinux_aarch64
          - macosx_x86_64
          - macosx_arm64
          - win_amd64
          - win_arm64
        exclude:
          - { python: cp314t, tag: win_arm64 } # Hypothesis, which the tests need, has no wheel
        include:
          - { tag: manylinux_x86_64, arch: x86_64, runner: ubuntu-24.04 }
          - { tag: manylinux_aarch64, arch: aarch64, runner: ubuntu-24.04-arm, stress: cp311 }
          - { tag: musllinux_x86_64, arch: x86_64, runner: ubuntu-24.04 }
          - { tag: musllinux_aarch64, arch: aarch64, runner: ubuntu-24.04-arm }
          - { tag: macosx_x86_64, arch: x86_64, runner: macos-15-intel }
          - { tag: macosx_arm64, arch: arm64, runner: macos-15, stress: cp311 }
          - { tag: win_amd64, arch: AMD64, runner: windows-2025 }
          - { tag: win_arm64, arch: ARM64, runner: windows-11-arm, stress: cp311 }
          # The newest Python has no wheel of its own. It tests the abi3 wheel that cp311 builds.
          - { python: cp315, built-by: cp311 }
    defaults:
      run:
        shell: bash # which also stops at a failure inside a pipeline
    env:
      CIBW_ARCHS: ${{ matrix.arch }}
      CIBW_BUILD: ${{ matrix.built-by || matrix.python }}-${{ matrix.tag }} ${{ matrix.python }}-${{ matrix.tag }}
      CIBW_TEST_SKIP: ${{ matrix.built-by && format('{0}-*', matrix.built-by) || '' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          architecture: ${{ runner.arch == 'ARM64' && 'arm64' || 'x64' }}
      # Otherwise cibuildwheel would cross-compile, and leave out the tests with only a warning.
      - name: Check the architecture
        run: python -c "import platform; assert platform.machine() == '$CIBW_ARCHS', platform.machine()"
      - name: Build and test
        run: |
          python -m pip install "cibuildwheel==4.4.*"
          python -m cibuildwheel --output-dir wheelhouse

      # Only these runners reorder as Arm does; an emulator on x86 does not.
      - name: Stress and litmus tests
        if: matrix.stress == matrix.python
        working-directory: ${{ runner.temp }}
        env:
          PYTHONUTF8: "1" # for the reports, on Windows
        run: |
          python -m pip install cffi
          python -m pip install --no-index --find-links "$GITHUB_WORKSPACE/wheelhouse" pyfence-atomics
          mkdir reports
          pyfence info | tee reports/info.txt
          pyfence stress --seconds 120 | tee reports/stress.txt
          pyfence litmus | tee reports/litmus.txt
      - uses: actions/upload-artifact@v6
        if: ${{ !matrix.built-by }}
        with:
          name: dist-${{ matrix.python }}-${{ matrix.tag }}
          path: wheelhouse/*.whl
          if-no-files-found: error
      - uses: actions/upload-artifact@v6
        if: matrix.stress == matrix.python && !cancelled()
        with:
          name: reports-${{ matrix.tag }}
          path: ${{ runner.temp }}/reports

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v6
        with:
          name: dist-source
          path: dist/*.tar.gz
          if-no-files-found: error

  # A tag gets one artifact: the sdist, and each wheel that passed.
  collect:
    needs: [wheels, sdist]
    if: github.ref_type == 'tag' && needs.sdist.result == 'success' && !cancelled()
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: find dist -type f -printf '- %f\n' | sort >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist
          if-no-files-found: error
