//go:build !linux

package main

import (
	"errors"
	"time"
)

func reflectPackets(string, time.Duration) error { return errors.New("reflect needs Linux") }
