// The program of cloth, ropes and soft bodies.

#include <bevy_opencl/cells.clh>
#include <bevy_opencl/forces.clh>
#include <bevy_opencl/matrix.clh>
#include <bevy_opencl/physics/pushes.clh>
#include <bevy_opencl/physics/velocities.clh>
#include <bevy_opencl/search.clh>
#include <bevy_opencl/walls.clh>

#include <bevy_opencl/cloth/state.clh>

#include <bevy_opencl/cloth/air.clh>
#include <bevy_opencl/cloth/contacts.clh>
#include <bevy_opencl/cloth/pins.clh>
#include <bevy_opencl/cloth/solids.clh>
#include <bevy_opencl/cloth/springs.clh>
#include <bevy_opencl/cloth/walls.clh>

#include <bevy_opencl/cloth/draw.clh>
#include <bevy_opencl/cloth/step.clh>
