// The name by which programs written against release 0.1.0 include the check.
#pragma once

#include "compiler/accuracy/Accuracy.h"
