#define BOOST_TEST_MODULE jobstream
#include <boost/test/unit_test.hpp>
