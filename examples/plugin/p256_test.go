package main

import (
	"testing"

	"github.com/neuralkx/neuralkx/kx/kxtest"
)

func TestConformance(t *testing.T) { kxtest.Run(t, p256{}) }
