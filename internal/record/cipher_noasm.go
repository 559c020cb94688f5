//go:build purego

package record

const hasAESGCM = false
