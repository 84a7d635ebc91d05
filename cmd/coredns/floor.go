//go:build bench

package main

import _ "github.com/vclusterdns/vclusterdns/hack/bench/floor" // only in the binary of `make bench`
