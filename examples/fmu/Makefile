# It builds the FMU for Linux on x86-64. Elsewhere, name the library as tryst's error does.
LIBRARY ?= binaries/linux64/servo.so

servo.fmu: servo.c modelDescription.xml
	mkdir -p $(dir $(LIBRARY))
	$(CC) -O2 -shared -fPIC servo.c -lm -o $(LIBRARY)
	zip -q $@ modelDescription.xml $(LIBRARY)
