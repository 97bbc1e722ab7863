# Builds the archives and the .deb into dist/. See docs/packages.md.
version: 2
project_name: filterstore

before:
  hooks:
    - go run ./tools/filterstore/internal/manual build
    - gzip -9nr build/man

builds:
  - &build
    id: linux-amd64
    main: ./tools/filterstore
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/filterstore/filterstore/tools/filterstore/internal/cli.release=v{{ .Version }}"]
    targets: [linux_amd64]
  - <<: *build
    id: others
    targets: [linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    skip: '{{ isEnvSet "LINUX_AMD64_ONLY" }}'

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    wrap_in_directory: true
    files:
      - LICENSE
      - NOTICE
      - README.md
      - CHANGELOG.md
      - docs/*
      - {src: build/man/*, dst: man, strip_parent: true}
      - {src: build/completions/*, dst: completions, strip_parent: true}
      - {src: packaging/filterstore.service, strip_parent: true}

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The filterstore authors
    description: Checks keys against lists of billions, from disk
    license: MIT
    section: database
    contents:
      - {src: build/man/*, dst: /usr/share/man/man1/}
      - {src: build/completions/filterstore.bash, dst: /usr/share/bash-completion/completions/filterstore}
      - {src: build/completions/_filterstore, dst: /usr/share/zsh/vendor-completions/_filterstore}
      - {src: build/completions/filterstore.fish, dst: /usr/share/fish/vendor_completions.d/filterstore.fish}
      - {src: packaging/filterstore.service, dst: /lib/systemd/system/filterstore.service}
      - {src: LICENSE, dst: /usr/share/doc/filterstore/copyright}
      - {src: NOTICE, dst: /usr/share/doc/filterstore/NOTICE}

checksum:
  name_template: checksums.txt

changelog:
  disable: true
