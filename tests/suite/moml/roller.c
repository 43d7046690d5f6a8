/* The plant of Ptolemy II's MotorControl demo, as an FMU. All but its step is that of the example's servo. */

#define fmi2DoStep servo_step
#include "servo.c"
#undef fmi2DoStep

enum { VELOCITY = ANGLE, ACCELERATION = SPEED, TORQUE_CONSTANT = GAIN };

/* Many small steps of Euler's method, so that this shares no formula with the script that it is compared with. */
int fmi2DoStep(Servo roller, double time, double step, int is_final) {
    const double k = roller[TORQUE_CONSTANT], friction = 0.1, resistance = 1, inductance = 2, radius = 0.1, inertia = 0.25;
    for (int i = 0; i < 1000; i++) {
        double force = (k * radius * roller[VOLTAGE] - (friction * resistance + k * k) * roller[VELOCITY]) / (inductance * inertia);
        roller[VELOCITY] += roller[ACCELERATION] * step / 1000;
        roller[ACCELERATION] += (force - (friction / inertia + resistance / inductance) * roller[ACCELERATION]) * step / 1000;
    }
    return OK;
}
