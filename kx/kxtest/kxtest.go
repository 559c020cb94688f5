package kxtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/neuralkx/neuralkx/kx"
)

// Run is the conformance suite. It checks, each in a subtest, that a
//
//   - has a valid name, and agrees within its limits;
//   - gives a fresh secret in each run, which the seed alone does not decide;
//   - reports a failure of rand, if it reads rand;
//   - keeps no hold on a message, and survives malformed ones;
//   - keeps its runs apart, on one goroutine and on several.
//
// An agreement may draw its own randomness and leave rand unread, as one built
// on crypto/mlkem does. If a plain run fails, the checks that depend on one are
// skipped. The suite makes about ninety runs.
func Run(t *testing.T, a kx.KeyAgreement) {
	t.Helper()
	for _, c := range checks {
		var err error
		t.Run(c.name, func(t *testing.T) {
			if err = c.apply(a); err != nil {
				t.Error(err)
			}
		})
		if err != nil && c.essential {
			return
		}
	}
}

type check struct {
	name      string
	test      func(kx.KeyAgreement) error
	essential bool // if it fails, the later checks would only blame the wrong cause
}

var checks = []check{
	{name: "Name", test: checkName},
	{name: "Agrees", test: checkAgrees, essential: true},
	{name: "FreshSecrets", test: checkFreshSecrets},
	{name: "RandFails", test: checkRandFails},
	{name: "MessagesNotRetained", test: checkNotRetained},
	{name: "MalformedMessages", test: checkMalformed},
	{name: "Concurrent", test: checkConcurrent},
}

func (c check) apply(a kx.KeyAgreement) error {
	return catchPanic(func() error { return c.test(a) })
}

func catchPanic(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n\n%s", p, debug.Stack())
		}
	}()
	return f()
}

// numberedSeed and numberedRands give unrelated values for different n.
func numberedSeed(n int) (seed [32]byte) {
	rand.NewChaCha8([32]byte{'s', byte(n)}).Read(seed[:])
	return seed
}

func numberedRands(n int) [2]io.Reader {
	return [2]io.Reader{rand.NewChaCha8([32]byte{'i', byte(n)}), rand.NewChaCha8([32]byte{'r', byte(n)})}
}

// numberedRun is a run on seed and rands number n.
func numberedRun(a kx.KeyAgreement, n int, relay relay) (Result, error) {
	return run(a, numberedSeed(n), numberedRands(n), relay)
}

func checkName(a kx.KeyAgreement) error {
	if first, second := a.Name(), a.Name(); first != second {
		return fmt.Errorf("the name changed from %q to %q", first, second)
	}
	return kx.CheckName(a.Name())
}

// sampleRuns is how many runs a check makes to see what only some runs show.
const sampleRuns = 16

func checkAgrees(a kx.KeyAgreement) error {
	for n := range sampleRuns {
		if _, err := numberedRun(a, n, nil); err != nil {
			return fmt.Errorf("run %d of %d: %w", n+1, sampleRuns, err)
		}
	}
	return nil
}

// checkFreshSecrets demands that all secrets differ when the seeds do. Under
// one seed it demands only that some differ, because a very small neural
// machine has few states to end in.
func checkFreshSecrets(a kx.KeyAgreement) error {
	secrets := make([][]byte, sampleRuns)
	for n := range secrets {
		r, err := numberedRun(a, n, nil)
		if err != nil {
			return err
		}
		for _, earlier := range secrets[:n] {
			if bytes.Equal(earlier, r.Secret) {
				return errors.New("two runs with different seeds and different randomness gave the same secret: it is constant, or has very few values")
			}
		}
		secrets[n] = r.Secret
	}
	for n, secret := range secrets[:4] {
		if err := checkVaries(a, numberedSeed(n), secret); err != nil {
			return err
		}
	}
	return nil
}

// checkVaries looks for a run in which seed gives another secret than this one.
func checkVaries(a kx.KeyAgreement, seed [32]byte, secret []byte) error {
	for n := range sampleRuns {
		r, err := run(a, seed, numberedRands(sampleRuns+n), nil)
		if err != nil || !bytes.Equal(r.Secret, secret) {
			return err
		}
	}
	return errors.New("the secret depends on the seed alone: it stayed the same while rand changed, so whoever knows the seed knows the secret")
}

var errRand = errors.New("kxtest: rand failed on purpose")

// A failingRand remembers whether it was read.
type failingRand struct{ read bool }

func (r *failingRand) Read([]byte) (int, error) {
	r.read = true
	return 0, errRand
}

// checkRandFails breaks one side's rand at a time, so that the error of one
// side cannot hide that the other ignores it.
func checkRandFails(a kx.KeyAgreement) error {
	for i, side := range sideNames {
		failing, rands := new(failingRand), numberedRands(0)
		rands[i] = failing
		switch _, err := run(a, numberedSeed(0), rands, nil); {
		case !failing.read || errors.Is(err, errRand):
		case err == nil:
			return fmt.Errorf("the %s read rand, ignored its error and went on to a secret", side)
		default:
			return fmt.Errorf("the %s's rand failed, but the run's error does not wrap that of rand: %w", side, err)
		}
	}
	return nil
}

// undisturbed checks that run n succeeds with relay. If the agreement takes all
// its randomness from rand, the secret must also be that of a run without relay.
func undisturbed(a kx.KeyAgreement, n int, relay relay) error {
	var secrets [3][]byte // of two plain runs, and of the one with relay
	for i := range secrets {
		via := relay
		if i < 2 {
			via = nil
		}
		r, err := numberedRun(a, n, via)
		if err != nil {
			return err
		}
		secrets[i] = r.Secret
	}
	if repeatable := bytes.Equal(secrets[0], secrets[1]); repeatable && !bytes.Equal(secrets[0], secrets[2]) {
		return errors.New("the secret changed")
	}
	return nil
}

func checkNotRetained(a kx.KeyAgreement) error {
	var delivered []byte
	err := undisturbed(a, 0, func(_ int, message []byte) []byte {
		next := bytes.Clone(message)
		clear(delivered)
		delivered = next
		return next
	})
	if err != nil {
		return fmt.Errorf("an Exchange keeps the slice that Next was given, and must copy it: when that was overwritten after the call, %w", err)
	}
	return nil
}

// earlyMessages is how many messages of a run the checks interfere with.
const earlyMessages = 3

// checkMalformed accepts any outcome but a panic: the handshake, not the
// agreement, has to notice an altered message.
func checkMalformed(a kx.KeyAgreement) error {
	for target := range earlyMessages {
		for _, e := range edits {
			err := catchPanic(func() error {
				_, _ = numberedRun(a, 0, func(i int, message []byte) []byte {
					if i != target {
						return message
					}
					// No spare capacity, into which a receiver could slice unnoticed.
					return slices.Clip(e.edit(bytes.Clone(message)))
				})
				return nil
			})
			if err != nil {
				return fmt.Errorf("message %d, counted from 0, arrived %s: %w", target, e.name, err)
			}
		}
	}
	return nil
}

var edits = []struct {
	name string
	edit func([]byte) []byte
}{
	{"empty", func([]byte) []byte { return nil }},
	{"cut to one byte", func(b []byte) []byte { return b[:1] }},
	{"one byte short", func(b []byte) []byte { return b[:len(b)-1] }},
	{"at twice its length", func(b []byte) []byte { return append(b, b...) }},
	{"as all zeros", func(b []byte) []byte { return make([]byte, len(b)) }},
	{"as all ones", func(b []byte) []byte { return bytes.Repeat([]byte{0xff}, len(b)) }},
}

// checkConcurrent first makes whole runs in the middle of another, which shows
// shared state without depending on the scheduler or the race detector.
func checkConcurrent(a kx.KeyAgreement) error {
	var inner error
	outer := undisturbed(a, 0, func(i int, message []byte) []byte {
		if i < earlyMessages && inner == nil {
			_, inner = numberedRun(a, 1+i, nil)
		}
		return message
	})
	if err := errors.Join(inner, outer); err != nil {
		return fmt.Errorf("runs share state, which belongs in the Exchange: when one run was made in the middle of another, %w", err)
	}

	errs := make([]error, 4)
	var wg sync.WaitGroup
	for n := range errs {
		wg.Go(func() { errs[n] = catchPanic(func() error { return undisturbed(a, n, nil) }) })
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("the agreement is not safe for concurrent use: with runs on several goroutines, %w", err)
	}
	return nil
}
