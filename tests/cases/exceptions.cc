#include "exceptions.h"

#include <stdexcept>

void throw_exception() {
    throw std::runtime_error("no database");
}

bool throws(void (*run)(void *argument), void *argument) {
    try {
        run(argument);
    } catch (const std::runtime_error &) {
        return true;
    }
    return false;
}
