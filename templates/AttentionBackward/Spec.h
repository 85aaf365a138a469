#pragma once

#include "templates/Kit/Spec/Keys.h"

namespace lanewise::ops::attention_backward {

extern const OpForm form;

} // namespace lanewise::ops::attention_backward
