package main

func Example() {
	main()
	// Output:
	// HTTP/1.1: hello, billing
	// HTTP/2.0: hello, billing
}
