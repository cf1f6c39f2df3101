"""What a case is: the fixture format, tensor generators and each op's signature."""
