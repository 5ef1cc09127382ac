"""What can be held against a click. Each signal and each rule is declared in a file of its own."""
