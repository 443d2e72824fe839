// The whole tensor library.
#pragma once

#include "nybble/device.h"
#include "nybble/error.h"
#include "nybble/operations.h"
#include "nybble/plan.h"
#include "nybble/tensor.h"
