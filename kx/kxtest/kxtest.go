package kxtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/neuralkx/neuralkx/kx"
)

// Run is the conformance suite. It checks, each in a subtest, that a has a
// valid name, agrees within its limits, takes its randomness from rand alone,
// keeps no hold on a message, survives malformed ones and can be used from
// several goroutines. It makes about fifty seeded runs.
func Run(t *testing.T, a kx.KeyAgreement) {
	t.Helper()
	for _, c := range checks {
		t.Run(c.name, func(t *testing.T) {
			if err := c.check(a); err != nil {
				t.Error(err)
			}
		})
	}
}

var checks = []struct {
	name  string
	check func(kx.KeyAgreement) error
}{
	{"Name", checkName},
	{"FreshSecrets", checkFreshSecrets},
	{"Repeatable", checkRepeatable},
	{"RandFails", checkRandFails},
	{"MessagesNotRetained", checkNotRetained},
	{"MalformedMessages", checkMalformed},
	{"Concurrent", checkConcurrent},
}

var testSeed = [32]byte{'k', 'x', 't', 'e', 's', 't'}

func source(n int) io.Reader { return rand.NewChaCha8([32]byte{byte(n)}) }

func checkName(a kx.KeyAgreement) error {
	if first, second := a.Name(), a.Name(); first != second {
		return fmt.Errorf("the name changed from %q to %q", first, second)
	}
	return kx.CheckName(a.Name())
}

// checkFreshSecrets varies the seed too, since a very small machine has few
// states to end in.
func checkFreshSecrets(a kx.KeyAgreement) error {
	seen := map[string]bool{}
	for i := range 16 {
		r, err := Agree(a, [32]byte{byte(i)}, source(i))
		if err != nil {
			return err
		}
		if seen[string(r.Secret)] {
			return errors.New("two runs gave the same secret")
		}
		seen[string(r.Secret)] = true
	}
	return nil
}

// sameSecret checks that relay changes nothing about a run.
func sameSecret(a kx.KeyAgreement, relay func(int, []byte) []byte, otherwise string) error {
	want, err := Agree(a, testSeed, source(0))
	if err != nil {
		return err
	}
	got, err := run(a, testSeed, source(0), relay)
	if err != nil {
		return fmt.Errorf("%s: %w", otherwise, err)
	}
	if !bytes.Equal(got.Secret, want.Secret) {
		return errors.New(otherwise)
	}
	return nil
}

func checkRepeatable(a kx.KeyAgreement) error {
	return sameSecret(a, nil, "the same seed and rand gave another run")
}

func checkRandFails(a kx.KeyAgreement) error {
	failure := errors.New("rand failed")
	if _, err := Agree(a, testSeed, iotest.ErrReader(failure)); !errors.Is(err, failure) {
		return fmt.Errorf("with a failing rand, the error is %v and not rand's", err)
	}
	return nil
}

func checkNotRetained(a kx.KeyAgreement) error {
	var last []byte
	return sameSecret(a, func(_ int, msg []byte) []byte {
		next := bytes.Clone(msg)
		clear(last)
		last = next
		return next
	}, "overwriting a delivered message changed the run")
}

// checkMalformed accepts any outcome but a panic: the handshake, not the
// agreement, has to notice an altered message.
func checkMalformed(a kx.KeyAgreement) (err error) {
	edits := []func([]byte) []byte{
		func(b []byte) []byte { return nil },
		func(b []byte) []byte { return b[:1] },
		func(b []byte) []byte { return b[:len(b)-1] },
		func(b []byte) []byte { return append(b, b...) },
		func(b []byte) []byte { return make([]byte, len(b)) },
		func(b []byte) []byte { return bytes.Repeat([]byte{0xff}, len(b)) },
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a malformed message caused a panic: %v", p)
		}
	}()
	for target := range 3 {
		for _, edit := range edits {
			_, _ = run(a, testSeed, source(0), func(i int, msg []byte) []byte {
				if i != target {
					return msg
				}
				return edit(bytes.Clone(msg))
			})
		}
	}
	return nil
}

func checkConcurrent(a kx.KeyAgreement) error {
	errs := make([]error, 4)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() { errs[i] = sameSecret(a, nil, "concurrent runs disturbed each other") })
	}
	wg.Wait()
	return errors.Join(errs...)
}
