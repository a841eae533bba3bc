// The writers of every request, for the clients. Each is declared beside its reader.
#pragma once

#include "codec/messages/requests.hpp"
