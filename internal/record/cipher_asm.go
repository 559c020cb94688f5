//go:build !purego

package record

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

// hasAESGCM follows the conditions under which crypto/aes uses its assembly.
var hasAESGCM = runtime.GOARCH == "amd64" && cpu.X86.HasAES && cpu.X86.HasPCLMULQDQ && cpu.X86.HasSSE41 && cpu.X86.HasSSSE3 ||
	runtime.GOARCH == "arm64" && arm64HasAESGCM(runtime.GOOS, cpu.ARM64.HasAES && cpu.ARM64.HasPMULL) ||
	runtime.GOARCH == "s390x" && cpu.S390X.HasAES && cpu.S390X.HasAESCTR && cpu.S390X.HasGHASH ||
	runtime.GOARCH == "ppc64" || runtime.GOARCH == "ppc64le"
