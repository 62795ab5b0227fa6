#include "sartor/command_line.h"

int main(int argc, char **argv) { return sartor::cli::run_sartor(argc, argv); }
