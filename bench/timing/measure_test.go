package timing

import (
	"math/rand/v2"
	"time"
)

// A subject is an operation on a secret.
type subject struct {
	SecretBytes int
	// Load installs a secret. It is not timed, but must itself not branch on
	// the secret, or the traces of that would be.
	Load func(secret []byte)
	// Run is the operation. All that is public must be the same at each call.
	Run func()
	// Typical makes the fixed secret one drawn at random, in place of all zeros.
	Typical bool
}

// chunk secrets are made ahead of their use, so that the code which tells the
// classes apart has run long before the clock starts.
const chunk = 256

// timeClasses times s at least n times. Before each it loads, at random, either the
// fixed secret or a random one. It returns the nanoseconds by class.
func timeClasses(s subject, n int, random *rand.ChaCha8) (fixed, varied []float64) {
	secrets := make([]byte, chunk*s.SecretBytes)
	fixedSecret := make([]byte, s.SecretBytes)
	if s.Typical {
		random.Read(fixedSecret)
	}
	var isFixed [chunk]bool
	var took [chunk]time.Duration
	for warm := false; len(fixed)+len(varied) < n; warm = true {
		random.Read(secrets)
		for i := range chunk {
			if isFixed[i] = random.Uint64()&1 == 0; isFixed[i] {
				copy(secrets[i*s.SecretBytes:], fixedSecret)
			}
		}
		epoch := time.Now()
		for i := range chunk {
			s.Load(secrets[i*s.SecretBytes:][:s.SecretBytes])
			start := time.Since(epoch)
			s.Run()
			took[i] = time.Since(epoch) - start
		}
		for i := 0; i < chunk && warm; i++ {
			if isFixed[i] {
				fixed = append(fixed, float64(took[i]))
			} else {
				varied = append(varied, float64(took[i]))
			}
		}
	}
	return fixed, varied
}
