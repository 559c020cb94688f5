package main

func Example() {
	main()
	// Output:
	// server: the caller used our key: true
	// right key: SERVING
	// wrong key: Unavailable
}
