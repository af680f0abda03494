// The program of fluids and grains.

#include <bevy_opencl/cells.clh>
#include <bevy_opencl/forces.clh>
#include <bevy_opencl/physics/velocities.clh>
#include <bevy_opencl/physics/yielding.clh>
#include <bevy_opencl/search.clh>
#include <bevy_opencl/walls.clh>

#include <bevy_opencl/matter/state.clh>

#include <bevy_opencl/matter/births.clh>
#include <bevy_opencl/matter/contacts.clh>
#include <bevy_opencl/matter/fluid.clh>
#include <bevy_opencl/matter/guests.clh>
#include <bevy_opencl/matter/lists.clh>
#include <bevy_opencl/matter/motion.clh>
#include <bevy_opencl/matter/pushes.clh>
#include <bevy_opencl/matter/reports.clh>
#include <bevy_opencl/matter/tension.clh>
