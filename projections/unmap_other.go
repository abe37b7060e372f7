//go:build !linux

package projections

import bolt "go.etcd.io/bbolt"

func (*DB) unmapPages(*bolt.Tx) error { return nil }
